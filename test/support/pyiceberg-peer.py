"""Answers one JSON request on each line, with pyiceberg as a reader and as another engine."""

import json
import sys
import traceback
import uuid

import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.table import StaticTable
from pyiceberg.table.snapshots import Operation, Summary
from pyiceberg.table.update import AddSnapshotUpdate, update_table_metadata
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.types import StringType

catalogs = {}


class FolderCatalog(NoopCatalog):
    """pyiceberg has no Hadoop catalog. This commits as Java's does, by the next numbered file."""

    def __init__(self, folder):
        super().__init__("folder")
        self.folder = folder

    def version(self):
        with open(f"{self.folder}/metadata/version-hint.text") as hint:
            return int(hint.read())

    def load_table(self, identifier):
        static = StaticTable.from_metadata(f"{self.folder}/metadata/v{self.version()}.metadata.json")
        return Table(("folder", "table"), static.metadata, static.metadata_location, static.io, self)

    def commit_table(self, table, requirements, updates):
        base, version = self.load_table(None), self.version() + 1
        for requirement in requirements:
            requirement.validate(base.metadata)
        metadata = update_table_metadata(base.metadata, updates, metadata_location=base.metadata_location)
        location = f"{self.folder}/metadata/v{version}.metadata.json"
        with open(location, "x") as file:
            file.write(metadata.model_dump_json(exclude_none=True))
        with open(f"{self.folder}/metadata/version-hint.text", "w") as hint:
            hint.write(str(version))
        return CommitTableResponse(metadata=metadata, metadata_location=location)


def load(place):
    if "folder" in place:
        return FolderCatalog(place["folder"]).load_table(None)
    key = json.dumps(place["catalog"])
    if key not in catalogs:
        catalogs[key] = load_catalog("rest", **place["catalog"])
    return catalogs[key].load_table(tuple(place["name"]))


def texts(column):
    """Values as they are stored: bytes in hex, decimals unscaled, and times as counts."""
    kind = column.type
    if pa.types.is_temporal(kind):
        column = column.cast(pa.int32() if pa.types.is_date(kind) else pa.int64())

    def text(value):
        if value is None or isinstance(value, (list, float)):
            return value
        if pa.types.is_decimal(kind):
            return str(int(f"{value:.{kind.scale}f}".replace(".", "")))
        if isinstance(value, (str, bytes)):
            return (value.encode() if isinstance(value, str) else value).hex()
        return str(int(value))

    return [text(value) for value in column.to_pylist()]


def rows(table, tag=None, where="true"):
    scan = table.scan(row_filter=where)
    scan = scan.use_ref(tag) if tag else scan
    data = scan.to_arrow()
    return {
        "columns": data.column_names,
        "rows": list(zip(*map(texts, data.columns))),
        "files": len(list(scan.plan_files())),
    }


def misplaced(table):
    """Counts the rows whose file is in another partition than pyiceberg's own transforms give."""
    import pyarrow.parquet as pq

    count = 0
    for task in table.scan().plan_files():
        data = pq.read_table(table.io.new_input(task.file.file_path).open())
        for place, field in enumerate(table.specs()[task.file.spec_id].fields):
            source = table.schema().find_field(field.source_id)
            column = data[source.name]
            if pa.types.is_temporal(column.type):
                column = column.cast(pa.int32() if pa.types.is_date(column.type) else pa.int64())
            transform = field.transform.transform(source.field_type)
            count += sum(transform(value) != task.file.partition[place] for value in column.to_pylist())
    return count


def compact(table, order):
    """Rewrites all rows in another order, as the operation `replace`, which pyiceberg has no call for."""
    data = table.scan().to_arrow().sort_by([(order, "descending")])
    with table.transaction() as transaction:
        with transaction.update_snapshot().overwrite() as overwrite:
            for task in table.scan().plan_files():
                overwrite.delete_data_file(task.file)
            for file in _dataframe_to_data_files(table.metadata, data, table.io, uuid.uuid4()):
                overwrite.append_data_file(file)

        def as_replace(update):
            if not isinstance(update, AddSnapshotUpdate):
                return update
            summary = Summary(Operation.REPLACE, **update.snapshot.summary.additional_properties)
            return AddSnapshotUpdate(snapshot=update.snapshot.model_copy(update={"summary": summary}))

        transaction._updates = tuple(map(as_replace, transaction._updates))


def expire(table):
    current = table.current_snapshot().snapshot_id
    older = [it.snapshot_id for it in table.snapshots() if it.snapshot_id != current]
    table.maintenance.expire_snapshots().by_ids(older).commit()


def tag(table, name, snapshot):
    table.manage_snapshots().create_tag(snapshot, name).commit()


def append(table, row):
    table.append(pa.Table.from_pylist([row], schema=table.schema().as_arrow()))


def add_column(table, name):
    with table.update_schema() as update:
        update.add_column(name, StringType())


VERBS = {verb.__name__: verb for verb in (rows, misplaced, compact, expire, tag, append, add_column)}

for line in sys.stdin:
    request = json.loads(line)
    try:
        reply = {"result": VERBS[request["verb"]](load(request["table"]), **request["options"])}
    except Exception:
        reply = {"error": traceback.format_exc()}
    print(json.dumps(reply), flush=True)
