# Eight small members, side by side, that score what the video shows and not where.
model = dict(
    type="Grounder",
    backbone=dict(
        type="ComponentBackbone", in_channels=768, channels=256, num_units=32, keep_changes=True
    ),
    text_encoder=dict(
        type="AttentionTextEncoder",
        words=dict(type="GloVeWords", file="glove/glove.6B.300d.txt"),
        channels=256,
    ),
    head=dict(type="EvidenceHead", channels=256, num_units=32),
)
# The two multiply, so the rate rises, peaks a little below the optimiser's, and ends at zero.
param_scheduler = [
    dict(type="LinearLR", start_factor=0.04, end=2, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]
