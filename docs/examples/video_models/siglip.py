"""Our training-free scorer on SigLIP as a function that the audit can call."""

from mmvg_curri import GroundingInferencer

inferencer = GroundingInferencer()


def ground(path, sentence):
    return inferencer.ask(inferencer.encode_video(path), sentence)
