# The recommended recipe, with the dataset left for you to name. See docs/data.md.
_base_ = "../curri_na/evidence_charades_cd_clip.py"

train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(annotations=dict(_delete_=True))
)
model = dict(text_encoder=dict(words=dict(file="glove/glove.6B.300d.txt")))
