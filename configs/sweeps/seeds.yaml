# How much do the figures move with the seed alone?
name: seeds
project: treated
program: treated
method: grid
metric: {name: validation/pwws/flip/combined/f1, goal: maximize}
parameters:
  seed: {values: [0, 1, 2, 3, 4]}
command:
  - ${env}
  - ${program}
  - run
  - imdb-cnn
  - eval.split=validation
  - out=runs/sweeps/seeds
  - wandb.group=seeds
  - attack.recipes=[pwws]
  - attack.examples=300
  - detect.methods=[treated,treated-margin,stm,fgws,confidence,combined]
  - detect.guard=combined
  - ${args_no_hyphens}
