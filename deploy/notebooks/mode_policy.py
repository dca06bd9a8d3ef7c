# Databricks notebook source
# MAGIC %md
# MAGIC # Which shipping mode for which order?
# MAGIC From a log of shipments (order_id, order_time, mode, days, promised_days, cost) to a mode policy.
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

shipments, fcs = spark.table(f"{source}.shipments"), spark.table(f"{source}.fcs")
# List the columns that are known when an order is placed, and say what a late order costs you.
config = {"warehouse": warehouse, "delivery": {"late_cost": 15, "features": {"product": ["weight"]}}}
trained = shipcast.delivery_train(config, shipments=shipments, fcs=fcs)
print(trained)

# COMMAND ----------

policies = trained.metrics.where("kind = 'delivery' AND split = 'test'").groupBy("model").pivot("metric").max("value")
frontier = policies.where("model LIKE 'frontier/%'").orderBy("late_cost").toPandas()
display(frontier.plot("on_time", "profit", marker="o", title="Punctuality against profit").figure)

# COMMAND ----------

chosen = shipcast.delivery_score(config, future_shipments=shipments, fcs=fcs)
display(chosen.mode_choices.where("chosen"))
