kafka:
  brokers: kafka:9092
