"""Arrays, and their .npy and .npz files."""
