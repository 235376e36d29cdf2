"""From data and settings to the module and data module that a trainer fits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from treated.data.examples import Splits
from treated.errors import UserError
from treated.models.network import Architecture
from treated.models.pieces import Pieces
from treated.models.vocabulary import Vocabulary
from treated.training.data_module import TextDataModule
from treated.training.modules import MODULES, ReferenceModule, STMModule, member_seeds
from treated.training.recipe import Recipe


class Assembly(NamedTuple):
    module: ReferenceModule
    data: TextDataModule
    encoder: Vocabulary | Pieces


def assemble(splits: Splits, architecture: Architecture, recipe: Recipe, *, stm: bool) -> Assembly:
    """The sizes in `architecture` that depend on the data or a pretrained model are filled in."""
    encoder: Vocabulary | Pieces
    words: Sequence[str] = ()
    if architecture.network == "roberta":
        architecture, encoder = _from_pretrained(architecture, recipe)
    else:
        encoder = Vocabulary.build(
            (example.text for example in splits.train),
            size=recipe.vocabulary_size,
            min_count=recipe.min_count,
            max_length=recipe.max_length,
        )
        words = encoder.words
        architecture = replace(architecture, vocabulary_size=len(words))
    architecture = replace(architecture, classes=len(splits.labels))

    module = (STMModule if stm else MODULES[architecture.network])(architecture, recipe, words)
    seeds = member_seeds(recipe.seed, architecture.references) if stm else [recipe.seed]
    data = TextDataModule(
        splits.train, splits.validation, encoder, batch_size=recipe.batch_size, seeds=seeds
    )
    return Assembly(module, data, encoder)


def _from_pretrained(architecture: Architecture, recipe: Recipe) -> tuple[Architecture, Pieces]:
    from transformers import AutoTokenizer

    from treated.models.hub import from_pretrained, open_config, pieces_of

    assert recipe.pretrained
    config = open_config(recipe.pretrained)
    if config.model_type != "roberta":
        raise UserError(
            f"model.pretrained='{recipe.pretrained}' is a {config.model_type} model, not RoBERTa. "
            "To attack and guard a fine-tuned classifier as it is, give it as model.victim."
        )
    encoder = pieces_of(
        from_pretrained(AutoTokenizer, recipe.pretrained), config, recipe.max_length
    )
    sized = replace(
        architecture,
        vocabulary_size=config.vocab_size,
        embedding_dim=config.hidden_size,
        transformer=config.to_diff_dict() | {"pad_token_id": config.pad_token_id},
    )
    return sized, encoder
