// Loads a store with Java Hollow's own consumer, checks it, and prints it as JSON.
//
//   java -cp hollow.jar Dump.java STORE VERSION [--from V] [--resolved]

import com.netflix.hollow.api.consumer.HollowConsumer;
import com.netflix.hollow.api.consumer.fs.HollowFilesystemBlobRetriever;
import com.netflix.hollow.core.index.HollowPrimaryKeyIndex;
import com.netflix.hollow.core.index.key.PrimaryKey;
import com.netflix.hollow.core.read.OptionalBlobPartInput;
import com.netflix.hollow.core.read.engine.HollowCollectionTypeReadState;
import com.netflix.hollow.core.read.engine.HollowReadStateEngine;
import com.netflix.hollow.core.read.engine.HollowTypeReadState;
import com.netflix.hollow.core.read.engine.map.HollowMapTypeReadState;
import com.netflix.hollow.core.read.engine.object.HollowObjectTypeReadState;
import com.netflix.hollow.core.read.engine.set.HollowSetTypeReadState;
import com.netflix.hollow.core.read.iterator.HollowMapEntryOrdinalIterator;
import com.netflix.hollow.core.read.iterator.HollowOrdinalIterator;
import com.netflix.hollow.core.schema.HollowObjectSchema;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.logging.LogManager;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.zip.GZIPInputStream;

public class Dump {
    public static void main(String[] args) {
        LogManager.getLogManager().reset();
        Path store;
        long version;
        Long from = null;
        boolean resolved = false;
        try {
            store = Path.of(args[0]);
            version = Long.parseLong(args[1]);
            for (int i = 2; i < args.length; i++) {
                if (args[i].equals("--from")) from = Long.parseLong(args[++i]);
                else if (args[i].equals("--resolved")) resolved = true;
                else throw new IllegalArgumentException();
            }
        } catch (RuntimeException e) {
            System.err.println("usage: java -cp hollow.jar Dump.java STORE VERSION [--from V] [--resolved]");
            System.exit(2);
            return;
        }
        try {
            Dump dump = new Dump(load(store, version, from));
            dump.verify();
            System.out.print(resolved ? dump.resolved() : dump.byOrdinal());
            System.out.flush();
            System.exit(0);
        } catch (Throwable e) {
            for (Throwable t = e; t != null; t = t.getCause())
                System.err.println(t instanceof Failure ? "error: " + t.getMessage() : "error: " + t);
            System.exit(1);
        }
    }

    static class Failure extends RuntimeException {
        Failure(String message) { super(message); }
    }

    // ---- Loading

    static HollowReadStateEngine load(Path store, long version, Long from) throws IOException {
        if (!Files.isDirectory(store)) throw new Failure(store + " is not a folder");
        Retriever blobs = new Retriever(store);
        HollowConsumer consumer = HollowConsumer.withBlobRetriever(blobs)
            .withDoubleSnapshotConfig(new HollowConsumer.DoubleSnapshotConfig() {
                public boolean allowDoubleSnapshot() { return false; }
                public int maxDeltasBeforeDoubleSnapshot() { return Integer.MAX_VALUE; }
            }).build();
        moveTo(consumer, from == null ? version : from, "");
        blobs.snapshotsAllowed = false;
        moveTo(consumer, version, " by deltas alone");
        return consumer.getStateEngine();
    }

    static void moveTo(HollowConsumer consumer, long version, String how) {
        Throwable cause = null;
        try {
            consumer.triggerRefreshTo(version);
            if (consumer.getCurrentVersionId() == version) return;
        } catch (RuntimeException e) {
            cause = e;
        }
        long held = consumer.getCurrentVersionId();
        Failure failure = new Failure("could not reach version " + version + how
            + (held == Long.MIN_VALUE ? "" : "; stopped at " + held));
        failure.initCause(cause);
        throw failure;
    }

    /** Java's filesystem retriever, asked for every optional part in the store, with gzip unpacked. */
    static class Retriever implements HollowConsumer.BlobRetriever {
        final HollowFilesystemBlobRetriever files;
        boolean snapshotsAllowed = true;

        Retriever(Path store) throws IOException {
            Set<String> parts = new TreeSet<>();
            Pattern partName = Pattern.compile("snapshot_(.+)-\\d+");
            try (Stream<Path> paths = Files.list(store)) {
                paths.map(p -> partName.matcher(p.getFileName().toString()))
                    .filter(Matcher::matches).forEach(m -> parts.add(m.group(1)));
            }
            files = new HollowFilesystemBlobRetriever(store, parts);
        }

        public HollowConsumer.Blob retrieveSnapshotBlob(long version) {
            if (!snapshotsAllowed) throw new Failure("a snapshot was needed");
            return unpacked(files.retrieveSnapshotBlob(version));
        }

        public HollowConsumer.Blob retrieveDeltaBlob(long version) {
            return unpacked(files.retrieveDeltaBlob(version));
        }

        public HollowConsumer.Blob retrieveReverseDeltaBlob(long version) {
            return unpacked(files.retrieveReverseDeltaBlob(version));
        }

        static HollowConsumer.Blob unpacked(HollowConsumer.Blob blob) {
            if (blob == null) return null;
            return new HollowConsumer.Blob(blob.getFromVersion(), blob.getToVersion()) {
                public InputStream getInputStream() throws IOException {
                    return unpacked(blob.getInputStream());
                }

                public OptionalBlobPartInput getOptionalBlobPartInputs() throws IOException {
                    OptionalBlobPartInput packed = blob.getOptionalBlobPartInputs();
                    if (packed == null) return null;
                    OptionalBlobPartInput parts = new OptionalBlobPartInput();
                    for (Map.Entry<String, InputStream> part : packed.getInputStreamsByPartName().entrySet())
                        parts.addInput(part.getKey(), unpacked(part.getValue()));
                    return parts;
                }
            };
        }

        static InputStream unpacked(InputStream raw) throws IOException {
            InputStream in = new BufferedInputStream(raw);
            in.mark(2);
            boolean gzip = in.read() == 0x1f && in.read() == 0x8b;
            in.reset();
            return gzip ? new BufferedInputStream(new GZIPInputStream(in)) : in;
        }
    }

    // ---- Reading. A record is a Map (object) or a List (list, set, or map as [key, value] pairs).

    final HollowReadStateEngine engine;
    final SortedMap<String, HollowTypeReadState> types = new TreeMap<>();
    boolean checksReferences = true;

    Dump(HollowReadStateEngine engine) {
        this.engine = engine;
        for (HollowTypeReadState type : engine.getTypeStates()) types.put(type.getSchema().getName(), type);
    }

    static int[] ordinals(HollowTypeReadState type) {
        return type.getPopulatedOrdinals().stream().toArray();
    }

    Object record(HollowTypeReadState type, int ordinal, boolean expand) {
        if (type instanceof HollowObjectTypeReadState object) {
            HollowObjectSchema schema = object.getSchema();
            Map<String, Object> fields = new LinkedHashMap<>();
            for (int f = 0; f < schema.numFields(); f++) {
                Object value = field(object, ordinal, f);
                if (value != null && schema.getReferencedType(f) != null)
                    value = reference(type, ordinal, schema.getReferencedType(f), (Integer) value, expand);
                fields.put(schema.getFieldName(f), value);
            }
            return fields;
        }
        List<Object> members = new ArrayList<>();
        if (type instanceof HollowMapTypeReadState map) {
            for (HollowMapEntryOrdinalIterator it = map.ordinalIterator(ordinal); it.next(); )
                members.add(List.of(reference(type, ordinal, map.getSchema().getKeyType(), it.getKey(), expand),
                    reference(type, ordinal, map.getSchema().getValueType(), it.getValue(), expand)));
            members.sort(Dump::compare);
        } else {
            HollowCollectionTypeReadState collection = (HollowCollectionTypeReadState) type;
            HollowOrdinalIterator it = collection.ordinalIterator(ordinal);
            for (int e = it.next(); e != HollowOrdinalIterator.NO_MORE_ORDINALS; e = it.next())
                members.add(reference(type, ordinal, collection.getSchema().getElementType(), e, expand));
            if (type instanceof HollowSetTypeReadState) members.sort(Dump::compare);
        }
        return members;
    }

    Object reference(HollowTypeReadState owner, int ordinal, String targetType, int target, boolean expand) {
        HollowTypeReadState type = types.get(targetType);
        if (checksReferences && (type == null || target < 0 || !type.getPopulatedOrdinals().get(target)))
            throw failure(owner, ordinal, "refers to " + targetType + " " + target + ", which is not there");
        return expand ? record(type, target, true) : (Object) target;
    }

    static Object field(HollowObjectTypeReadState type, int ordinal, int f) {
        if (type.isNull(ordinal, f)) return null;
        switch (type.getSchema().getFieldType(f)) {
            case INT: return type.readInt(ordinal, f);
            case LONG: return type.readLong(ordinal, f);
            case FLOAT: return type.readFloat(ordinal, f);
            case DOUBLE: return type.readDouble(ordinal, f);
            case BOOLEAN: return type.readBoolean(ordinal, f);
            case STRING: return type.readString(ordinal, f);
            case BYTES: return type.readBytes(ordinal, f);
            default: return type.readOrdinal(ordinal, f);
        }
    }

    /** Gives the values of a key, with null where a field, or a reference on the way to it, is null. */
    class Key {
        final HollowObjectTypeReadState root;
        final int[][] paths;

        Key(PrimaryKey key) {
            root = (HollowObjectTypeReadState) types.get(key.getType());
            paths = new int[key.numFields()][];
            for (int i = 0; i < paths.length; i++) paths[i] = key.getFieldPathIndex(engine, i);
        }

        Object[] of(int ordinal) {
            Object[] values = new Object[paths.length];
            for (int i = 0; i < paths.length; i++) {
                HollowObjectTypeReadState type = root;
                Object value = ordinal;
                for (int f : paths[i]) {
                    if ((value = field(type, (Integer) value, f)) == null) break;
                    String next = type.getSchema().getReferencedType(f);
                    if (next != null && types.get(next) instanceof HollowObjectTypeReadState object) type = object;
                }
                values[i] = value;
            }
            return values;
        }
    }

    // ---- Checking

    void verify() {
        for (HollowTypeReadState type : types.values()) {
            for (int ordinal : ordinals(type)) {
                if (ordinal > type.maxOrdinal()) throw failure(type, ordinal, "is above the max ordinal");
                record(type, ordinal, false);
            }
        }
        for (HollowTypeReadState type : types.values()) {
            if (type instanceof HollowSetTypeReadState set) verifySets(set);
            else if (type instanceof HollowMapTypeReadState map) verifyMaps(map);
            else if (type instanceof HollowObjectTypeReadState object) verifyPrimaryKey(object);
        }
    }

    void verifySets(HollowSetTypeReadState type) {
        Key key = type.getSchema().getHashKey() == null ? null : new Key(type.getSchema().getHashKey());
        for (int ordinal : ordinals(type)) {
            List<?> members = (List<?>) record(type, ordinal, false);
            if (members.size() != type.size(ordinal)) throw failure(type, ordinal, "has the wrong size");
            for (Object member : members) {
                int element = (Integer) member;
                boolean found = key == null ? type.contains(ordinal, element)
                    : !findable(key.of(element)) || type.findElement(ordinal, key.of(element)) >= 0;
                if (!found) throw failure(type, ordinal, "does not find its element " + element + " by hash");
            }
        }
    }

    void verifyMaps(HollowMapTypeReadState type) {
        Key key = type.getSchema().getHashKey() == null ? null : new Key(type.getSchema().getHashKey());
        for (int ordinal : ordinals(type)) {
            List<?> members = (List<?>) record(type, ordinal, false);
            if (members.size() != type.size(ordinal)) throw failure(type, ordinal, "has the wrong size");
            for (Object member : members) {
                int k = (Integer) ((List<?>) member).get(0);
                boolean found = key == null ? members.contains(List.of(k, type.get(ordinal, k)))
                    : !findable(key.of(k)) || type.findKey(ordinal, key.of(k)) >= 0;
                if (!found) throw failure(type, ordinal, "does not find its key " + k + " by hash");
            }
        }
    }

    /** Java has no way to look up a hash key that holds a null or a NaN. */
    static boolean findable(Object[] key) {
        return Arrays.stream(key).noneMatch(v -> v == null || v instanceof Number n && Double.isNaN(n.doubleValue()));
    }

    void verifyPrimaryKey(HollowObjectTypeReadState type) {
        PrimaryKey key = type.getSchema().getPrimaryKey();
        if (key == null) return;
        HollowPrimaryKeyIndex index = new HollowPrimaryKeyIndex(engine, key);
        for (int ordinal : ordinals(type)) {
            Object[] values = index.getRecordKey(ordinal);
            int found = index.getMatchingOrdinal(values);
            if (found != ordinal) throw failure(type, ordinal, (found < 0 ? "is not found by its primary key "
                : "shares with ordinal " + found + " the primary key ") + json(Arrays.asList(values)));
        }
    }

    static Failure failure(HollowTypeReadState type, int ordinal, String what) {
        return new Failure(type.getSchema().getName() + " " + ordinal + " " + what);
    }

    // ---- Printing

    String byOrdinal() {
        StringJoiner out = new StringJoiner(",\n", "{\n", "\n}\n");
        types.forEach((name, type) -> {
            StringJoiner lines = new StringJoiner(",\n", "{\n", "\n}").setEmptyValue("{}");
            for (int ordinal : ordinals(type)) lines.add(" \"" + ordinal + "\":" + json(record(type, ordinal, false)));
            out.add(json(name) + ":" + lines);
        });
        return out.toString();
    }

    String resolved() {
        StringJoiner out = new StringJoiner(",\n", "{\n", "\n}\n");
        types.forEach((name, type) -> {
            if (!(type instanceof HollowObjectTypeReadState object)) return;
            PrimaryKey primaryKey = object.getSchema().getPrimaryKey();
            if (primaryKey == null) return;
            Key key = new Key(primaryKey);
            List<List<Object>> rows = new ArrayList<>();
            for (int ordinal : ordinals(type)) {
                Object[] values = key.of(ordinal);
                for (int i = 0; i < values.length; i++) {  // a path that ends in "!" gives an ordinal
                    if (values[i] != null && primaryKey.getFieldType(engine, i) == HollowObjectSchema.FieldType.REFERENCE)
                        values[i] = record(types.get(targetOf(key, i)), (Integer) values[i], true);
                }
                rows.add(List.of(Arrays.asList(values), record(type, ordinal, true)));
            }
            rows.sort(Dump::compare);
            StringJoiner lines = new StringJoiner(",\n", "[\n", "\n]").setEmptyValue("[]");
            for (List<Object> row : rows) lines.add(" " + json(row.get(1)));
            out.add(json(name) + ":" + lines);
        });
        return out.toString();
    }

    String targetOf(Key key, int path) {
        String name = key.root.getSchema().getName();
        for (int f : key.paths[path]) name = ((HollowObjectSchema) engine.getSchema(name)).getReferencedType(f);
        return name;
    }

    /** Orders two values of one type: null first, text by code point, records and lists member by member. */
    @SuppressWarnings("unchecked")
    static int compare(Object a, Object b) {
        if (a == null || b == null) return Boolean.compare(a != null, b != null);
        if (a instanceof String s) return Arrays.compare(s.codePoints().toArray(), ((String) b).codePoints().toArray());
        if (a instanceof byte[] bytes) return Arrays.compareUnsigned(bytes, (byte[]) b);
        if (a instanceof Map<?, ?> fields) return compare(fields.values(), ((Map<?, ?>) b).values());
        if (a instanceof Collection<?> members)
            return Arrays.compare(members.toArray(), ((Collection<?>) b).toArray(), Dump::compare);
        return ((Comparable<Object>) a).compareTo(b);
    }

    static String json(Object value) {
        if (value instanceof Float f) {
            int bits = Float.floatToRawIntBits(f);
            return f.isNaN() && bits != 0x7fc00000 ? json("NaN:" + Integer.toHexString(bits))
                : json(f.isNaN() ? Double.NaN : f.doubleValue());
        }
        if (value instanceof Double d) {
            long bits = Double.doubleToRawLongBits(d);
            if (d.isNaN() && bits != 0x7ff8000000000000L) return json("NaN:" + Long.toHexString(bits));
            return Double.isFinite(d) ? d.toString() : json(d.toString());
        }
        if (value instanceof byte[] bytes) return json(HexFormat.of().formatHex(bytes));
        if (value instanceof String text) {
            StringBuilder out = new StringBuilder("\"");
            for (char c : text.toCharArray()) {
                if (c == '"' || c == '\\') out.append('\\').append(c);
                else if (c < 0x20 || c > 0x7e) out.append("\\u").append(HexFormat.of().toHexDigits(c));
                else out.append(c);
            }
            return out.append('"').toString();
        }
        if (value instanceof Map<?, ?> fields) {
            StringJoiner out = new StringJoiner(",", "{", "}");
            fields.forEach((name, v) -> out.add(json(name) + ":" + json(v)));
            return out.toString();
        }
        if (value instanceof List<?> members) {
            StringJoiner out = new StringJoiner(",", "[", "]");
            for (Object member : members) out.add(json(member));
            return out.toString();
        }
        return String.valueOf(value);
    }
}
