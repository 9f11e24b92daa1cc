_base_ = ["../_base_/datasets/qvhighlights_captions.py", "../_base_/models/evidence.py"]

# The features are MiniLM's too, so the head also gets the direct cosine of clip and sentence.
words = dict(_delete_=True, type="HuggingFaceWords", name="sentence-transformers/all-MiniLM-L6-v2")
model = dict(
    backbone=dict(in_channels=384, num_units=75, keep_clips=True),
    text_encoder=dict(words=words, keep_words=True),
    head=dict(num_units=75),
)
train_cfg = dict(max_epochs=8)
train_dataloader = dict(batch_size=64)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1.2e-2, weight_decay=0.7))
default_hooks = dict(checkpoint=dict(save_best=None))
