"""A small video-language model as a function that the audit can call."""

import av
import torch
from transformers import AutoModelForImageTextToText, AutoTokenizer, SmolVLMImageProcessorPil

NAME, FRAMES = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct", 8
# The model's video processor needs torchvision, so the frames go in as images of 64 tokens.
IMAGE = f"<fake_token_around_image><global-img>{'<image>' * 64}<fake_token_around_image>"
tokenizer = AutoTokenizer.from_pretrained(NAME)
prepare = SmolVLMImageProcessorPil.from_pretrained(NAME, do_image_splitting=False)
model = AutoModelForImageTextToText.from_pretrained(NAME, dtype=torch.bfloat16)
model.to("cuda" if torch.cuda.is_available() else "cpu")


def ground(path, sentence):
    frames, prompt = [], "<|im_start|>User:"
    with av.open(path) as file:
        step = file.duration / av.time_base / FRAMES
        for frame in file.decode(video=0):
            if frame.time >= (len(frames) + 0.5) * step:
                frames.append(frame.to_image())
                prompt += f"\nFrame at {frame.time:.0f} seconds:{IMAGE}"
    prompt += f"\nWhen does the video show {sentence}? Give the start and end in seconds."
    words = tokenizer(f"{prompt}<end_of_utterance>\nAssistant: From", return_tensors="pt")
    pictures = prepare([frames], return_tensors="pt").to(model.device, model.dtype)
    tokens = model.generate(**words.to(model.device), **pictures, max_new_tokens=16)
    return "From" + tokenizer.decode(tokens[0, words.input_ids.shape[1] :], True)
