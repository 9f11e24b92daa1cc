# The plus recipe, for heads with sigmoid scores. See docs/results.md.
plus_model = dict(
    # Shows true moments in places where the labels rarely put them.
    moves=dict(roll=dict(type="RollVideo")),
    # Teaches whether a video matches at all, leaving out those that likely do.
    negatives=dict(vc=dict(type="CrossVideoNA")),
    negative_filter=dict(type="SimilarSentenceFilter"),
    negative_loss="bce",
)
plus_stages = dict(roll=dict(start=1, weight=1), vc=dict(start=2, weight=1))
