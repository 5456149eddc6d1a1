big: &BIG [net]
skip:
  all:
    - *BIG
    - ~
accuracy: {max_batch_size: {net: 2}}
