"""RoBERTa, with the multi-embedding in place of its word embeddings."""

from torch import Tensor
from transformers import RobertaConfig, RobertaModel

from treated.models.network import Architecture, Network


class Roberta(Network):
    def __init__(self, architecture: Architecture) -> None:
        config = RobertaConfig.from_dict(dict(architecture.transformer or {}))
        super().__init__(architecture, config.hidden_size, config.pad_token_id or 0)
        self.encoder = RobertaModel(config, add_pooling_layer=False)
        # An unused parameter would stop distributed training.
        del self.encoder.embeddings.word_embeddings

    def start_from(self, pretrained: RobertaModel, spread: float) -> None:
        weights = pretrained.state_dict()
        self.embedding.start_from(weights.pop("embeddings.word_embeddings.weight"), spread)
        self.encoder.load_state_dict(weights)

    def pool(self, sequences: Tensor, present: Tensor) -> Tensor:
        encoded = self.encoder(inputs_embeds=sequences, attention_mask=present.long())
        return encoded.last_hidden_state[:, 0]
