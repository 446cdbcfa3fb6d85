"""Attacks an image classifier: a loop takes gradients through batch norm, compiled once for any batch size."""

import numpy as np

import tfc

RADIUS = 0.2

random = np.random.default_rng(0)
filters = random.normal(size=(3, 3, 1, 8)).astype(np.float32)
readout = random.normal(0, 0.2, (3 * 3 * 8, 10)).astype(np.float32)


def logits(images):
    features = tfc.nn.max_pool(tfc.nn.relu(tfc.nn.batch_norm(tfc.nn.conv(images, filters))), 2)
    return features.reshape(images.shape[0], len(readout)) @ readout


@tfc.jit(inputs={"images": "f32[B,8,8,1]"})
def attack(images, steps):
    """Moves each pixel by at most RADIUS, in the direction that makes the classifier's own answer less likely."""
    labels = logits(images).argmax(axis=1)
    gradient = tfc.grad(lambda x: tfc.nn.cross_entropy(logits(x), labels).sum())

    def climb(step, x):
        return np.clip(x + RADIUS / 4 * np.sign(gradient(x)), images - RADIUS, images + RADIUS)

    attacked = tfc.fori_loop(0, steps, climb, images)
    return attacked, np.sum(logits(attacked).argmax(axis=1) != labels)


def main():
    for batch in (1, 7, 64):
        images = random.random((batch, 8, 8, 1), np.float32)
        attacked, fooled = attack(images, 10)
        print(f"fooled on {fooled} of {batch} images, with no pixel moved by over {abs(attacked - images).max():.2f}")


if __name__ == "__main__":
    main()
