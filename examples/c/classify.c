/* Runs a Keras LSTM on whole sequences at two batch sizes, and then a step at a time with its state fed back. */
#include <stdio.h>
#include <stdlib.h>

#include "lstm.h"

enum { BATCH = 3, STEPS = 5, FEATURES = 4, UNITS = 8 };

static float sequences[BATCH * STEPS * FEATURES];
static float zeros[BATCH * UNITS];

static void check(lstm_context *context, int status) {
    if (status != TFC_OK) {
        fprintf(stderr, "%s\n", lstm_error(context));
        exit(EXIT_FAILURE);
    }
}

static void print(const char *label, const tfc_tensor *scores) {
    const float *score = scores->data;
    for (int64_t row = 0; row < scores->shape[0]; row++) {
        printf("%s:", label);
        for (int64_t column = 0; column < scores->shape[1]; column++)
            printf(" %.6f", *score++);
        printf("\n");
    }
}

static void run_whole(lstm_context *context, const char *label, int batch) {
    tfc_tensor x = {sequences, {batch, STEPS, FEATURES}}, start = {zeros, {batch, UNITS}}, scores, h, c;
    check(context, lstm_main(context, &x, &start, &start, &scores, &h, &c));
    print(label, &scores);
}

static void run_in_steps(lstm_context *context) {
    tfc_tensor h = {zeros, {1, UNITS}}, c = h, scores;
    for (int step = 0; step < STEPS; step++) {
        tfc_tensor x = {sequences + step * FEATURES, {1, 1, FEATURES}};
        /* Results stay valid until the next call has returned, so the state needs no copy. */
        check(context, lstm_main(context, &x, &h, &c, &scores, &h, &c));
    }
    print("in steps", &scores);
}

int main(void) {
    for (int i = 0; i < BATCH * STEPS * FEATURES; i++)
        sequences[i] = (float)(i % 7 - 3) / 2;

    lstm_context *context = lstm_create(0);
    if (!context)
        return EXIT_FAILURE;
    run_whole(context, "batch of 1", 1);
    run_whole(context, "batch of 3", BATCH);
    run_in_steps(context);
    lstm_destroy(context);
    return EXIT_SUCCESS;
}
