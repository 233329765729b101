version: 1
files: {image: path}
features:
  label:
    from: path
    steps:
      - path_part: {index: -2}
      - clean_text: {lower: true, trim: true}
      - relabel: {mapping: {ant: ants, 010: "10", Zürich: "1e3"}, unknown: keep}
      - vocabulary: {order: sorted, top_k: 9, min_count: 1}
      - one_hot
  image: {steps: [decode_image: {channels: 1}, central_crop: {fraction: 0.5}, resize: {size: [2, 2]}]}
  boxes: {steps: [boxes: {image: image, format: xywh}]}
  points: {steps: [decode_raw: {dtype: int16}, strip: {every: 3, start: 2}, group: {size: 2}, pad: {length: 2, value: -1}]}
  tags: {steps: [split: {separator: "|"}, vocabulary: {values: [a, b], buckets: 2}, multi_hot: {}]}
  size: {steps: [cast: {to: float32}, fill_missing: {value: 0.5}]}
labels: [label]
omit: [name]
keep: [path]
aligned: [[boxes, classes]]
drop_rows: {name: [007, 1.10, NO, 1e3, "", "null"]}
keep_rows: {year: [2020]}
max_bad_rows: 0.01
augment:
  image: [random_flip, random_brightness: {max_delta: 0.1}, random_central_crop: {min: 0.5, max: 0.9}]
