"""Small PyTorch models, exported for `record_onnx.py`. Each runs at two sets of sizes."""

import io

import numpy as np
import torch
import transformers
from torch import nn
from torch.nn import functional as F

MODELS = {}


def model(*shapes, dynamo=False, script=False, opset=17):
    """A shape lists an input's sizes. A pair is a size in each run, and a leading `range` makes integers."""

    def register(make):
        MODELS[make.__name__.lower()] = lambda: _export(make, shapes, dynamo, script, opset)
        return make

    return register


def _input(shape, run, random):
    sizes = [size[run] if isinstance(size, tuple) else size for size in shape if not isinstance(size, range)]
    if shape and isinstance(shape[0], range):
        return random.integers(shape[0].start, shape[0].stop, sizes)
    return random.standard_normal(sizes).astype(np.float32)


def _export(make, shapes, dynamo, script, opset):
    torch.manual_seed(0)
    module, random, names = make().eval(), np.random.default_rng(0), [f"x{at}" for at in range(len(shapes))]
    runs = [[_input(shape, run, random) for shape in shapes] for run in (0, 1)]
    sizes = [[size for size in shape if not isinstance(size, range)] for shape in shapes]
    axes = [{at: f"n{size[0]}_{size[1]}" for at, size in enumerate(own) if isinstance(size, tuple)} for own in sizes]
    example = tuple(map(torch.from_numpy, runs[0]))
    if dynamo:
        free = tuple(dict.fromkeys(own, torch.export.Dim.DYNAMIC) for own in axes)
        options = {"input_names": names, "opset_version": opset, "verbose": False}
        exported = torch.onnx.export(module, example, dynamic_shapes=free, **options).model_proto
        for node in exported.graph.node:
            del node.metadata_props[:]
        return exported.SerializeToString(), runs
    file, options = io.BytesIO(), {"input_names": names, "dynamic_axes": dict(zip(names, axes)), "opset_version": opset}
    torch.onnx.export(torch.jit.script(module) if script else module, example, file, dynamo=False, **options)
    return file.getvalue(), runs


@model([(2, 1), 3, (12, 16), (8, 20)], opset=13)
class ShuffleNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.mix = nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2)
        self.norm, self.up = nn.GroupNorm(2, 8), nn.ConvTranspose2d(8, 4, 4, 2, 1, groups=2)

    def forward(self, x):
        kept, changed = F.mish(self.stem(x)).chunk(2, 1)
        x = torch.cat([kept, self.mix(changed)], 1)
        x = x.view(x.size(0), 2, 4, x.size(2), x.size(3)).transpose(1, 2).flatten(1, 2)
        x = self.up(F.local_response_norm(self.norm(x), 3))
        return F.avg_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool2d(x, 3, 2, ceil_mode=True), x.amax((2, 3))


@model([(2, 3), 2, (9, 14), (11, 6)], opset=18)
class Pyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.up = (
            nn.Conv2d(2, 4, 3, padding=1, padding_mode="circular"),
            nn.ConvTranspose2d(4, 4, 3, 2, 1, 1),
        )

    def forward(self, x):
        fine = self.conv(x)
        coarse = F.interpolate(fine, scale_factor=0.6, mode="bicubic")
        back = F.interpolate(self.up(coarse), size=fine.shape[2:], mode="bilinear", align_corners=True)
        return F.pixel_shuffle(back + fine, 2), F.interpolate(fine, scale_factor=1.5), F.normalize(coarse, dim=1)


@model([(2, 1), 2, 8, 6], opset=20)
class Warp(nn.Module):
    def __init__(self):
        super().__init__()
        self.locate = nn.Linear(2, 6)

    def forward(self, x):
        grid = F.affine_grid(self.locate(x.mean((2, 3))).view(-1, 2, 3) * 3, x.shape, align_corners=False)
        options = [("bilinear", "reflection", True), ("bicubic", "border", False), ("bicubic", "reflection", False)]
        folded = F.fold(F.unfold(x, 2, stride=2), [8, 6], 2, stride=2)
        return *(F.grid_sample(x, grid, *own) for own in options), folded


@model([(2, 1), (200, 333)])
class Conformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.front, self.depthwise = nn.Conv1d(1, 16, 16, 8), nn.Conv1d(8, 8, 5, padding="same", groups=8)
        self.layer, self.gru = (
            nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
            nn.GRU(8, 4, 2, bidirectional=True),
        )
        self.back = nn.ConvTranspose1d(8, 1, 16, 8, 4)

    def forward(self, x):
        x = F.silu(self.depthwise(F.glu(self.front(x[:, None]), 1)))
        x = self.gru(x.permute(2, 0, 1))[0].permute(1, 2, 0)
        return self.back(x).squeeze(1), x.cumsum(2).flip(2).roll(3, 2), x.std(2)


@model([(5, 9), 4], [range(1, 5)], script=True, opset=14)
class Adaptive(nn.Module):
    """Nested loops that collect parts of different lengths."""

    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(4, 4)

    def forward(self, x, rounds):
        parts = []
        for at in range(x.size(0)):
            state, count = x[: at + 1], 0
            while count < int(rounds) and bool(state.abs().max() > 0.3):
                state, count = torch.tanh(self.cell(state)), count + 1
            if at % 2 == 0:
                parts.append(state)
        return torch.cat(parts), torch.stack([row.sum() for row in x.unbind(0)])


@model([(7, 12), 4], [range(7), 2, (10, 25)], opset=18)
class GraphAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.score, self.table = nn.Linear(8, 1), nn.Embedding(7, 4)

    def forward(self, x, edges):
        source, target = edges[0], edges[1]
        scores = F.leaky_relu(self.score(torch.cat([x[source], x[target]], 1)))[:, 0]
        peaks = torch.full_like(x[:, 0], -9.0).scatter_reduce(0, target, scores, "amax")
        messages = (scores - peaks[target]).exp()[:, None] * x[source]
        y = torch.zeros_like(x).scatter_add(0, target[:, None].expand_as(messages), messages)
        y[y < 0] = 0.5
        ids, counts = torch.unique(target, return_counts=True)
        return y, y.masked_select(y > 0.6), self.table(ids) * counts[:, None], torch.cdist(x, y).argsort(1)


class _Hidden(nn.Module):
    """A model of the `transformers` package, with its inputs by position."""

    def __init__(self, config, *names):
        super().__init__()
        self.inner, self.names = transformers.AutoModel.from_config(config), names

    def forward(self, x, other=None):
        return self.inner(**dict(zip(self.names, (x, other)))).last_hidden_state


SMALL = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 4}
TOKENS = [range(1, 20), (2, 3), (5, 9)]


@model(TOKENS, [range(1, 2), (2, 3), (5, 9)], dynamo=True, opset=18)
def llama():
    config = transformers.LlamaConfig(vocab_size=20, num_key_value_heads=2, use_cache=False, **SMALL)
    return _Hidden(config, "input_ids", "attention_mask")


@model(TOKENS, [range(1, 20), (2, 3), (4, 7)], opset=14)
def t5():
    config = transformers.T5Config(vocab_size=20, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, use_cache=False)
    return _Hidden(config, "input_ids", "decoder_input_ids")


@model([(2, 1), 3, 16, 16])
def swin():
    config = transformers.SwinConfig(
        image_size=16, patch_size=2, embed_dim=4, depths=[2, 1], num_heads=[1, 2], window_size=4
    )
    return _Hidden(config, "pixel_values")


@model([(2, 1), 3, (16, 24), (24, 16)])
def convnext():
    return _Hidden(transformers.ConvNextV2Config(num_stages=2, hidden_sizes=[4, 8], depths=[1, 1]), "pixel_values")


@model([(2, 1), (120, 205)])
def wav2vec():
    layers = {"conv_dim": [4, 4], "conv_stride": [5, 2], "conv_kernel": [10, 3]}
    config = transformers.Wav2Vec2Config(num_conv_pos_embeddings=4, num_conv_pos_embedding_groups=2, **layers, **SMALL)
    return _Hidden(config, "input_values")
