features:
  payment:
    from: payment_type
    steps:
      - relabel:
          mapping:
            Cash: cash
            Credit Card: card
            Pcard: card
            Prcard: card
            Mobile: card
            No Charge: other
            Dispute: other
            Unknown: other
      - vocabulary: {}
  company:
    steps:
      - pad: {length: 1, value: (none)}  # exactly one value, also where it was missing
      - vocabulary: {min_count: 5}
  area:
    from: pickup_community_area
    steps:
      - pad: {length: 1, value: 0}
      - vocabulary: {}
  trip_seconds:
    steps:
      - pad: {length: 1, value: 0}
labels: [payment]
omit: [tips]  # only card payments record one, so it gives the answer away
