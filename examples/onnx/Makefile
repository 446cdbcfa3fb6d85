TFC ?= tfc
CFLAGS ?= -std=c99 -O2 -Wall -Wextra -pedantic
LDLIBS ?= -lm -pthread

invert: invert.c settle.o
	$(CC) $(CFLAGS) -o $@ invert.c settle.o $(LDLIBS)

# The gradient goes back through the loop, however many trips it takes. This writes settle.h too.
settle.o: settle.onnx
	$(TFC) compile settle.onnx --grad loss --wrt x -o $@

.PHONY: run clean
run: invert
	./invert

clean:
	rm -f invert settle.o settle.h
