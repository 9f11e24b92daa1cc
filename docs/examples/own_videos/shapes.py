_base_ = __import__("mmvg_curri").find_config("own_data_evidence")

splits = {name: f"./splits/{name}.jsonl" for name in ("train", "val", "iid", "ood")}
train_dataloader = val_dataloader = test_dataloader = dict(
    batch_size=8, dataset=dict(annotations=splits, features="./features")
)
words = dict(_delete_=True, type="HuggingFaceWords", name="sentence-transformers/all-MiniLM-L6-v2")
model = dict(backbone=dict(in_channels=384), text_encoder=dict(words=words))
