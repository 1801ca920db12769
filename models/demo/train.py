"""Trains the demo classifier, and writes digits.onnx and sample.png beside this file.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0): 1,797 pictures of 8x8 pixels.
"""

from pathlib import Path

import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parent
HELD_OUT = 360
EPOCHS = 20
BATCH = 32
SAMPLE_DIGIT = 7


def convolution(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]


def make_classifier() -> nn.Module:
    return nn.Sequential(
        *convolution(1, 16),
        *convolution(16, 32),
        nn.MaxPool2d(2),
        *convolution(32, 32),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(32 * 4 * 4, 10),
    )


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    steps = len(images) // BATCH
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=EPOCHS * steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH)[:steps]:
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
    model.eval()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    model = make_classifier()
    train(model, images[:-HELD_OUT], labels[:-HELD_OUT])

    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    right = int((model(images).argmax(1) == labels).sum())
    print(f"held-out accuracy: {right} of {HELD_OUT} ({right / HELD_OUT:.1%})")

    sample = images[labels == SAMPLE_DIGIT][0, 0]
    Image.fromarray((sample * 255).round().byte().numpy()).save(FOLDER / "sample.png")
    torch.onnx.export(
        nn.Sequential(model, nn.Softmax(dim=1)).eval(),
        (images[:1],),
        str(FOLDER / "digits.onnx"),
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
