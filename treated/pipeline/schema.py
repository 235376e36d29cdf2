"""Every config key, with its type and default. docs/configuration.md explains them."""

from dataclasses import dataclass, field
from typing import Any

from treated.pipeline.cluster_config import ClusterConfig


@dataclass
class DataConfig:
    name: str | None = None
    train: str | None = None
    test: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    header: bool | None = None
    limit: int | None = None
    validation_size: int | None = None
    calibration_size: int | None = None
    test_size: int | None = None


@dataclass
class ModelConfig:
    network: str = "cnn"
    references: int = 3
    decomposition: str = "split"
    aggregation: str = "probabilities"
    max_length: int | None = None
    victim: str | None = None
    labels: list[str] | None = None
    label: str | None = None
    decision_threshold: float | None = None
    pretrained: str = "FacebookAI/roberta-base"
    vectors: str = "random"
    vocabulary_size: int = 40_000
    min_count: int = 1
    embedding_dim: int = 300
    filters: int = 128
    kernel_size: int = 3
    units: int = 128
    hidden_dim: int = 100
    dropout: float = 0.2
    embedding_dropout: float = 0.0
    word_dropout: float = 0.0
    spread: float = 0.5


@dataclass
class TrainConfig:
    batch_size: int = 64
    learning_rate: float = 0.002
    weight_decay: float = 0.0
    schedule: str = "linear"
    freeze_vectors: bool = False
    balance: bool = True
    patience: int | None = 2


@dataclass
class AttackConfig:
    recipes: list[str] = field(default_factory=lambda: ["pwws", "deepwordbug"])
    goals: list[str] = field(default_factory=lambda: ["flip"])
    examples: int = 200
    workers: int = 1
    query_budget: int | None = None
    time_limit: float | None = None
    accelerate: bool = True
    file: str | None = None
    original_column: str | None = None
    perturbed_column: str | None = None
    label_column: str | None = None
    stop_words: str = "auto"
    neighbours: str = "auto"
    lazy_constraints: bool = False
    bae_window: int | None = None


@dataclass
class DetectConfig:
    methods: list[str] = field(
        default_factory=lambda: [
            "treated",
            "treated-margin",
            "stm",
            "fgws",
            "confidence",
            "combined",
        ]
    )
    fpr: float = 0.1
    guard: str = "combined"
    lexicons: list[str] | None = None
    proofreader: str | None = None
    certify: list[str] | None = None
    shares: dict[str, float] = field(default_factory=dict)
    tuning_recipe: str = "pwws"
    tuning_examples: int = 200


@dataclass
class EvalConfig:
    split: str = "test"


@dataclass
class WandbConfig:
    mode: str | None = None
    project: str | None = None
    group: str | None = None
    name: str | None = None
    upload: list[str] | None = None


@dataclass
class Config:
    out: str = ""  # runs/<the config's name> unless set
    seed: int = 0
    device: str = "auto"
    protect: list[Any] = field(default_factory=list)  # labels: names or numbers
    data: DataConfig = field(default_factory=DataConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    trainer: dict[str, Any] = field(default_factory=lambda: {"max_epochs": 5})
    attack: AttackConfig = field(default_factory=AttackConfig)
    detect: DetectConfig = field(default_factory=DetectConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    cluster: ClusterConfig = field(default_factory=ClusterConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
