import pytest
import timm


@pytest.fixture
def teacher_double(monkeypatch):
    """DINOv2's architecture, with one block of random weights."""
    create = timm.create_model

    def create_small(name, pretrained=False, **settings):
        return create(name, **settings, **({"depth": 1} if "dinov2" in name else {}))

    monkeypatch.setattr(timm, "create_model", create_small)
    return "vit_small_patch14_dinov2.lvd142m"
