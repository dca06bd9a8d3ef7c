# Databricks notebook source
# MAGIC %md
# MAGIC # What if we close our busiest FC?
# MAGIC It uses the model that the first notebook trained.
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
busiest = orders.groupBy("fc").count().orderBy("count", ascending=False).first().fc
scenarios = {
    "closure": {"close": busiest},
    "closure in a peak": {"include": "closure", "scale_demand": {"factor": 1.3}},
}
config = {"warehouse": warehouse, "forecast": {"days": 28}, "scenarios": scenarios}
result = shipcast.score(config, orders=orders, fcs=fcs)
display(result.node_drain.groupBy("fc").pivot("scenario").sum("expected_units"))

# COMMAND ----------

displayHTML(shipcast.report(config, fcs=fcs).html)

# COMMAND ----------

# MAGIC %md
# MAGIC Where does one order go once it is closed, and why?

# COMMAND ----------

display(shipcast.explain(config, orders.first().order_id, scenario="closure", orders=orders, fcs=fcs).explanation)
