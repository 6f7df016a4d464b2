"""What is kept on disk: original files (`blobs`), what is known of them (`catalog`), and the
`derived` files that can be rebuilt from both. `store.Store` opens the three together."""
