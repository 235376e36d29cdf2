"""TextAttack's recipes, accelerated, with harder goals and a resumable loop."""
