/* Finds the inputs at which a PyTorch model settles to given outputs, by gradient descent. */

#include <stdio.h>

#include "settle.h"

enum { BATCH = 2, FEATURES = 3, STEPS = 60 };
static const float RATE = 2.0f;

int main(void) {
    float x[BATCH * FEATURES] = {0}, target[BATCH] = {0.1f, -0.1f};
    tfc_tensor inputs = {.data = x, .shape = {BATCH, FEATURES}}, targets = {.data = target, .shape = {BATCH}};
    settle_context *context = settle_create(1);
    if (!context)
        return 1;
    for (int step = 0; step <= STEPS; step++) {
        tfc_tensor loss, slope;
        if (settle_main(context, &inputs, &targets, &loss, &slope) != TFC_OK) {
            fprintf(stderr, "%s\n", settle_error(context));
            settle_destroy(context);
            return 1;
        }
        if (step % 20 == 0)
            printf("step %d: loss %.2e\n", step, *(const float *)loss.data);
        for (int at = 0; at < BATCH * FEATURES; at++)
            x[at] -= RATE * ((const float *)slope.data)[at];
    }
    settle_destroy(context);
    return 0;
}
