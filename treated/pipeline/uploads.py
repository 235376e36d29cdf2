"""What a run may give to W&B besides its settings and figures."""

from treated.pipeline.schema import Config

EXAMPLES, GUARD = "examples", "guard"
# Any other name may be a folder or a private repository, whose weights the guard would hold.
_PUBLIC_MODELS = {"FacebookAI/roberta-base", "distilbert/distilroberta-base"}


def is_private(config: Config) -> bool:
    """Whether the run reads the user's own data or model. `config` is a plan's."""
    own = [config.data.train, config.data.test, config.attack.file, config.model.victim]
    models = filter(None, [config.model.pretrained, config.detect.proofreader])
    return any(own) or not _PUBLIC_MODELS.issuperset(models)


def allowed(config: Config) -> list[str]:
    if config.wandb.upload is not None:
        return config.wandb.upload
    return [] if is_private(config) else [EXAMPLES, GUARD]
