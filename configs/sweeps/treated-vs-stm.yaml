# Jointly trained references against as many separately trained models.
name: treated-vs-stm
project: treated
program: treated
method: grid
metric: {name: validation/pwws/flip/treated/f1, goal: maximize}
parameters:
  model.references: {values: [2, 3, 6]}
  seed: {values: [0, 1]}
command:
  - ${env}
  - ${program}
  - run
  - imdb-cnn
  - eval.split=validation
  - out=runs/sweeps/treated-vs-stm
  - wandb.group=treated-vs-stm
  - attack.recipes=[pwws]
  - attack.examples=300
  - detect.methods=[treated,stm]
  - detect.guard=treated
  - ${args_no_hyphens}
