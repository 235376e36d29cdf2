"""RoBERTa, with the multi-embedding in place of its word embeddings."""

from torch import Tensor

from treated.models.network import Architecture, PretrainedNetwork


class Roberta(PretrainedNetwork):
    model_type = "roberta"

    def __init__(self, architecture: Architecture) -> None:
        from transformers import RobertaConfig, RobertaModel  # slow to import

        from treated.models.hub_settings import plain_config

        # It may come from a bundle or a checkpoint.
        config = RobertaConfig.from_dict(plain_config(architecture.transformer or {}))
        super().__init__(architecture, config.hidden_size, config.pad_token_id or 0)
        self.encoder = RobertaModel(config, add_pooling_layer=False)
        # An unused parameter would stop distributed training.
        del self.encoder.embeddings.word_embeddings

    def start_from(self, source: str, spread: float) -> None:
        from treated.models.hub import open_model

        weights = open_model(type(self.encoder), source, add_pooling_layer=False).state_dict()
        self.embedding.start_from(weights.pop("embeddings.word_embeddings.weight"), spread)
        self.encoder.load_state_dict(weights)

    def pool(self, sequences: Tensor, present: Tensor) -> Tensor:
        encoded = self.encoder(inputs_embeds=sequences, attention_mask=present.long())
        return encoded.last_hidden_state[:, 0]
