_base_ = __import__("mmvg_curri").find_config("curri_na/2dtan_toy")
custom_imports = dict(imports=["mmvg_curri.register", "span_head"])

model = dict(head=dict(_delete_=True, type="SpanHead", channels=32, num_units=16))
