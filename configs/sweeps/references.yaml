# How many references, and which decomposition of the embedding?
name: references
project: treated
program: treated
method: grid
metric: {name: validation/pwws/flip/treated/f1, goal: maximize}
parameters:
  model.references: {values: [2, 3, 6]}
  model.decomposition: {values: [split, mask, additive]}
command:
  - ${env}
  - ${program}
  - run
  - imdb-cnn
  - eval.split=validation
  - out=runs/sweeps/references
  - wandb.group=references
  - attack.recipes=[pwws]
  - attack.examples=300
  - detect.methods=[treated,treated-margin,confidence]
  - detect.guard=treated-margin
  - ${args_no_hyphens}
