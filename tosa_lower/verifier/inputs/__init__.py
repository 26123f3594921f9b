"""What a model is run on: sampled or given arrays, images, and dumps."""
