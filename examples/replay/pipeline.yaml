# Replays archived binlog files into Paimon. It needs no server.
source:
  type: mysql
  binlog-archive: binlog
  tables: shop.\.*

sink:
  type: paimon
  catalog.properties.warehouse: warehouse
  table.properties.changelog-producer: input

pipeline:
  name: replay
