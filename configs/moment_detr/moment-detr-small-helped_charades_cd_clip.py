# Four times the steps and a steadier saliency, without which rolled videos teach it nothing.
_base_ = "moment-detr-small_charades_cd_clip.py"

# The release's matching weights, since with the small config's one query can win every match.
model = dict(head=dict(num_pairs=32, span_weight=10, giou_weight=1, class_weight=4))
train_dataloader = dict(batch_size=16)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
