"""Uses each application as its documentation does, and saves what it computes.

usage: uses.py NAME RESULTS.npz

Nothing here knows of clonx. Models that must be exported first are kept in the working folder.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

SENTENCES = ["The cat sat on the mat.", "OpenCL runs on the graphics cards of every vendor."]
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def exported(folder, *command):
    if not Path(folder).exists():
        subprocess.run([sys.executable, "-m", *command], check=True)
    return folder


def by_optimum(model, task):
    folder = model.split("/")[1]
    return exported(folder, "optimum.exporters.onnx", "--model", model, "--task", task, folder)


def rapidocr():
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    picture = Image.new("RGB", (480, 320), "white")
    font = ImageFont.load_default(36)
    ImageDraw.Draw(picture).multiline_text((20, 60), "Hello OpenCL\nInvoice 20417", "black", font)
    result = RapidOCR()(np.array(picture))
    return {"texts": result.txts, "scores": result.scores, "boxes": result.boxes}


def sentence_transformers():
    from sentence_transformers import SentenceTransformer

    arguments = {"file_name": "onnx/model.onnx"}
    model = SentenceTransformer("Xenova/all-MiniLM-L6-v2", backend="onnx", model_kwargs=arguments)
    return {"both": model.encode(SENTENCES), "first": model.encode(SENTENCES[0])}


def generated(model, inputs):
    settings = {"return_dict_in_generate": True, "output_logits": True, "do_sample": False}
    result = model.generate(**inputs, max_new_tokens=8, **settings)
    return {"tokens": result["sequences"], "logits": np.stack(result["logits"])}


def distilgpt2():
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    folder = by_optimum("distilbert/distilgpt2", "text-generation-with-past")
    inputs = AutoTokenizer.from_pretrained(folder)(SENTENCES[0], return_tensors="pt")
    return generated(ORTModelForCausalLM.from_pretrained(folder), inputs)


def speech(text):
    """Without noise, since each provider draws its own."""
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    paths = [hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json")]
    settings = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = PiperVoice.load(*paths).synthesize(text, settings)
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


def piper():
    return {"samples": speech("Hello there. It works.")}


def whisper():
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from scipy.signal import resample_poly
    from transformers import AutoProcessor

    folder = by_optimum("openai/whisper-tiny", "automatic-speech-recognition-with-past")
    if not (sound := Path("speech.npy")).exists():
        np.save(sound, resample_poly(speech(SENTENCES[0]), 16000, 22050))
    processor = AutoProcessor.from_pretrained(folder)
    inputs = processor(np.load(sound), sampling_rate=16000, return_tensors="pt")
    result = generated(ORTModelForSpeechSeq2Seq.from_pretrained(folder), inputs)
    return result | {"text": processor.batch_decode(result["tokens"], skip_special_tokens=True)}


def export_yolo(picture):
    """YOLO11n with random weights, normalised on the picture so that its outputs vary."""
    import torch
    from ultralytics import YOLO

    torch.manual_seed(0)
    yolo = YOLO("yolo11n.yaml")
    for layer in yolo.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        yolo.model.train()(
            torch.from_numpy(picture[..., ::-1] / 255).float().permute(2, 0, 1)[None]
        )
    yolo.export(format="onnx", imgsz=320, dynamic=True, simplify=False)


def ultralytics():
    import cv2
    from ultralytics import ASSETS, YOLO

    picture = cv2.resize(cv2.imread(str(ASSETS / "bus.jpg")), (256, 320))
    if not Path("yolo11n.onnx").exists():
        export_yolo(picture)
    [result] = YOLO("yolo11n.onnx", task="detect")(picture, imgsz=320, conf=1e-4, max_det=10)
    return {"boxes": result.boxes.xyxy, "scores": result.boxes.conf, "classes": result.boxes.cls}


def genai():
    import onnxruntime_genai as og

    # By default ONNX Runtime rounds this model's activations to int8, and clonx does not.
    extras = "--extra_options", "hf_token=false", "accuracy_level=1"
    options = "-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-o", "smol", "-p", "int4", "-e", "cpu"
    model = og.Model(exported("smol", "onnxruntime_genai.models.builder", *options, *extras))
    tokenizer, settings = og.Tokenizer(model), og.GeneratorParams(model)
    settings.set_search_options(max_length=24, do_sample=False)
    generator = og.Generator(model, settings)
    generator.append_tokens(tokenizer.encode("The capital of France is"))
    logits = generator.get_logits()
    while not generator.is_done():
        generator.generate_next_token()
    return {"logits": logits, "text": tokenizer.decode(generator.get_sequence(0))}


USES = rapidocr, sentence_transformers, distilgpt2, piper, whisper, ultralytics, genai

if __name__ == "__main__":
    [use] = (use for use in USES if use.__name__ == sys.argv[1])
    np.savez(sys.argv[2], **{name: np.asarray(value) for name, value in use().items()})
