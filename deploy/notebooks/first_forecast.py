# Databricks notebook source
# MAGIC %md
# MAGIC # A first forecast
# MAGIC From an order log (order_id, order_time, zip, fc) and a list of FCs (fc, zip) to each FC's units a day.
# MAGIC
# MAGIC Install Shipcast's wheel on the cluster first, without its `spark` extra.

# COMMAND ----------

import shipcast

dbutils.widgets.text("source", "main.retail", "The schema of your tables")
dbutils.widgets.text("schema", "main.shipcast", "The schema for Shipcast's tables")
dbutils.widgets.text("files", "/Volumes/main/shipcast/files", "A folder for models")
source = dbutils.widgets.get("source")
warehouse = {"schema": dbutils.widgets.get("schema"), "files": dbutils.widgets.get("files")}

# COMMAND ----------

orders, fcs = spark.table(f"{source}.orders"), spark.table(f"{source}.fcs")
result = shipcast.run({"warehouse": warehouse, "forecast": {"days": 28}}, orders=orders, fcs=fcs)
displayHTML(result.html)

# COMMAND ----------

display(result.node_drain_weekly.orderBy("week", "fc"))
