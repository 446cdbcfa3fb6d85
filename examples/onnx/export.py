"""Writes settle.onnx: a layer that is applied until its state stops changing. Only this script needs PyTorch."""

import torch
from torch import nn

FEATURES, WIDTH = 3, 8


class Settle(nn.Module):
    def __init__(self):
        super().__init__()
        self.drive, self.feedback, self.read = nn.Linear(FEATURES, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 1)

    def forward(self, x, target):
        drive = self.drive(x)
        state, change = torch.zeros_like(drive), torch.tensor(1.0)
        while bool(change > 1e-5):
            following = torch.tanh(drive + self.feedback(state))
            state, change = following, (following - state).abs().max()
        return ((self.read(state)[:, 0] - target) ** 2).sum()


torch.manual_seed(0)
torch.onnx.export(
    torch.jit.script(Settle()),
    (torch.zeros(2, FEATURES), torch.zeros(2)),
    "settle.onnx",
    input_names=["x", "target"],
    output_names=["loss"],
    dynamic_axes={"x": {0: "batch"}, "target": {0: "batch"}},
    dynamo=False,
)
