TFC ?= tfc
CFLAGS ?= -std=c99 -O2 -Wall -Wextra -pedantic
LDLIBS ?= -lm -pthread

classify: classify.c lstm.o
	$(CC) $(CFLAGS) -o $@ classify.c lstm.o $(LDLIBS)

# This writes lstm.h too.
lstm.o: lstm.pb
	$(TFC) compile lstm.pb --inputs 'x=f32[B,T,4],h=f32[B,8],c=f32[B,8]' --outputs scores,next_h,next_c $(TFCFLAGS) -o $@

.PHONY: run clean
run: classify
	./classify

clean:
	rm -f classify lstm.o lstm.h
