"""What a monitor keeps on disk: its rows, its history, and the checkpoint that names them."""
