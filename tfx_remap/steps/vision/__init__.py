"""Steps on images, and on the boxes and masks that follow them."""
