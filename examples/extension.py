"""Adds an op and a pass to tfc, from outside the package.

Run it as a script, or load it into a command:

    tfc opt --plugin examples/extension.py examples/softplus.ir --passes form-softplus,simplify
"""

import numpy as np

import tfc
from tfc import extend
from tfc.extend import tensor


@extend.composite("demo.softplus", jvp=lambda op, tangents: tangents[0] * tensor.sigmoid(op.operands[0]))
def softplus(x):
    """log(1 + exp(x)), without overflow"""
    return tensor.maximum(x, 0) + tensor.log1p(tensor.exp(-tensor.abs_(x)))


@extend.register_pass("form-softplus")
class FormSoftplus(extend.Rewriter):
    """Replaces log1p(exp(x)), which overflows, with demo.softplus."""

    def rewrite(self, op):
        if op.definition is tensor.log1p and (power := op.operands[0].made_by(tensor.exp)):
            return [softplus(self.value(power.operands[0]))]
        return self.copy(op)


def main():
    x = np.array([-1.0, 0.0, 1000.0])
    module = tfc.grad(tfc.trace(lambda x: np.log1p(np.exp(x)), ["f64[N]"]))
    print("as written   ", *tfc.compile(module)(x))
    print("with the pass", *tfc.compile(module, passes=[FormSoftplus])(x))
    print("second slopes", tfc.vmap(tfc.hessian(softplus))(x))


if __name__ == "__main__":
    main()
