paper_negatives = dict(
    cc=dict(type="CrossVideoClipNA", num_negatives=1),
    vc=dict(type="CrossVideoNA", num_negatives=1),
    ss=dict(type="SelfShuffleNA", num_negatives=1, mask_ratio=0.55),
)
