# With this help the published stack comes to watch the video. See docs/results.md.
_base_ = "2dtan-deep_charades_cd_clip.py"

model = dict(standardize=True, head=dict(score_bias=-3.0, identity_init=True))
