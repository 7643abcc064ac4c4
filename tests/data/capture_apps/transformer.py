"""A correct program: a small transformer under torch.compile with CUDA graphs trains, and then generates.

With PLANT=1, the first kernel that Inductor gives a mask gets one that is too wide by an element.
"""

import os

import torch
from torch import nn

VOCABULARY, WIDTH, HEADS, LENGTH = 211, 96, 4, 24


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.between = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.project, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mix = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Dropout(0.1), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x):
        q, k, v = (it.unflatten(-1, (HEADS, -1)).transpose(1, 2) for it in self.project(self.before(x)).chunk(3, -1))
        later = torch.ones(LENGTH, LENGTH, dtype=torch.bool, device=x.device).triu(1)
        weights = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(later, float("-inf")).softmax(-1)
        x = x + self.merge((weights @ v).transpose(1, 2).flatten(2))
        return x + self.mix(self.between(x))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.rest = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, text):
        return self.rest(self.tokens(text) + self.places.weight)


def plant_a_fault():
    from torch._inductor.codegen.triton import TritonKernel

    torch._inductor.config.force_disable_caches = True
    generate, planted = TritonKernel.codegen_kernel, []

    def with_a_fault(self, *arguments):
        source = generate(self, *arguments)
        if not planted and "xmask = xindex < xnumel" in source and "r0_" not in source:
            planted.append(True)
            return source.replace("xmask = xindex < xnumel", "xmask = xindex <= xnumel")
        return source

    TritonKernel.codegen_kernel = with_a_fault


if "PLANT" in os.environ:
    plant_a_fault()
torch.manual_seed(0)
model = Model().cuda()
optimiser = torch.optim.AdamW(model.parameters())
batch = torch.randint(VOCABULARY, (5, LENGTH + 1), device="cuda")


@torch.compile(mode="reduce-overhead")
def loss_of(text):
    return nn.functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())


@torch.compile(mode="reduce-overhead")
def next_token(text, at):
    return model(text).index_select(1, at).argmax(-1)


for _ in range(4):
    optimiser.zero_grad()
    loss_of(batch).backward()
    optimiser.step()

model.eval()
text = batch[:1, :-1].clone()
with torch.no_grad():
    for at in range(LENGTH - 1):
        text[:, at + 1 : at + 2] = next_token(text, torch.tensor([at], device="cuda"))
print("ok", text.sum().item())
