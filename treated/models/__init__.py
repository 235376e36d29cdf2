"""Networks (`nn.Module`s), their inputs, and opening those of Hugging Face."""
