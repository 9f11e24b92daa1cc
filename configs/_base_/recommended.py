# The recommended recipe for the evidence head, chosen on val and its moved copies.
recommended_model = dict(
    # Explains where labels tend to lie, so that the head need not.
    prior=dict(type="PositionPrior", weight=0.5),
    # The batch's other videos as negatives.
    batch_losses=dict(contrast=dict(type="InBatchContrast", members=8)),
    # Training ends by choosing its sharpness on val.
    decoder=dict(type="ExpectedRecallDecoder"),
)
recommended_stages = dict(contrast=dict(start=1, weight=1))
