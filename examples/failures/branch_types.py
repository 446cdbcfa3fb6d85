"""One branch of a case gives a scalar, and the others a 4-D tensor.

In TensorFlow 1 the error came much later, from the gradient. Here it comes where the branches are written.
"""

import numpy as np

import tfc


def augment(images, choice):
    branches = [
        lambda: images[:, ::-1],
        lambda: images * 0.5,
        lambda: np.mean(images),
    ]
    return tfc.switch(choice, branches)


try:
    tfc.trace(augment, inputs={"images": "f32[B,28,28,3]", "choice": "i32"})
except tfc.TraceError as error:
    print(error)
