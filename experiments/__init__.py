"""The paper's tables, the study and the speed benchmarks. The package never imports these."""
