features:
  image: {steps: [decode_image, resize: {size: [224, 224]}]}
  mask:
    steps:
      - mask: {image: image}
      - relabel:
          default: 255
          mapping: {7: 0, 8: 1, 11: 2, 12: 3, 13: 4, 17: 5, 19: 6, 20: 7, 21: 8, 22: 9, 23: 10, 24: 11, 25: 12, 26: 13,
                    27: 14, 28: 15, 31: 16, 32: 17, 33: 18}
labels: [mask]
