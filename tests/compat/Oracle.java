// Answers requests from java.py: a line of tab-separated words in, a line of JSON out.

import com.netflix.hollow.api.consumer.HollowConsumer;
import com.netflix.hollow.api.consumer.fs.HollowFilesystemAnnouncementWatcher;
import com.netflix.hollow.api.consumer.fs.HollowFilesystemBlobRetriever;
import com.netflix.hollow.core.read.engine.HollowReadStateEngine;
import com.netflix.hollow.core.read.engine.HollowTypeReadState;
import com.netflix.hollow.core.schema.HollowSchemaHash;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.*;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.function.Function;
import java.util.logging.LogManager;

public class Oracle {
    static HollowConsumer follower;
    static ScheduledExecutorService polling;

    public static void main(String[] args) throws Exception {
        LogManager.getLogManager().reset();
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            String[] words = line.split("\t");
            long[] numbers = Arrays.stream(words).skip(2).mapToLong(Long::parseLong).toArray();
            String reply;
            try {
                reply = "{\"result\":" + answer(words[0], Path.of(words[1]), numbers) + "}";
            } catch (Throwable error) {
                StringJoiner causes = new StringJoiner("; ");
                for (Throwable t = error; t != null; t = t.getCause()) causes.add(t.toString());
                reply = "{\"error\":" + Dump.json(causes.toString()) + "}";
            }
            System.out.println(reply.replace("\n", ""));
        }
        System.exit(0);
    }

    static Object answer(String request, Path store, long[] n) throws Exception {
        switch (request) {
            case "walk": return walk(store, n, Oracle::view);
            case "trail": return walk(store, n, Oracle::unchecked);
            case "follow": return follow(store);
            case "await": return await(n[0]);
            case "unfollow": return polling.shutdownNow().size();
            case "publish": return Catalog.publish(store, (int) n[0], (int) n[1], (int) n[2], true);
            case "orphan": return Catalog.publish(store, (int) n[0], (int) n[1], (int) n[2], false);
            case "update": return Catalog.update(store, (int) n[0], (int) n[1], (int) n[2]);
            default: throw new IllegalArgumentException(request);
        }
    }

    /** One consumer loads the first version, and reaches each of the others by deltas alone. */
    static List<String> walk(Path store, long[] versions, Function<HollowReadStateEngine, String> view)
            throws Exception {
        Dump.Retriever blobs = new Dump.Retriever(store);
        HollowConsumer consumer = HollowConsumer.withBlobRetriever(blobs)
            .withDoubleSnapshotConfig(new HollowConsumer.DoubleSnapshotConfig() {
                public boolean allowDoubleSnapshot() { return false; }
                public int maxDeltasBeforeDoubleSnapshot() { return Integer.MAX_VALUE; }
            }).build();
        List<String> views = new ArrayList<>();
        for (long version : versions) {
            Dump.moveTo(consumer, version, "");
            blobs.snapshotsAllowed = false;
            views.add(view.apply(consumer.getStateEngine()));
        }
        return views;
    }

    static long follow(Path store) {
        polling = Executors.newSingleThreadScheduledExecutor();
        follower = HollowConsumer.withBlobRetriever(new HollowFilesystemBlobRetriever(store))
            .withAnnouncementWatcher(new HollowFilesystemAnnouncementWatcher(store, polling))
            .build();
        follower.triggerRefresh();
        return follower.getCurrentVersionId();
    }

    static String await(long version) throws InterruptedException {
        for (int tries = 0; tries < 2000; tries++, Thread.sleep(10)) {
            follower.getRefreshLock().lock();
            try {
                if (follower.getCurrentVersionId() == version) return view(follower.getStateEngine());
            } finally {
                follower.getRefreshLock().unlock();
            }
        }
        throw new Dump.Failure("still at " + follower.getCurrentVersionId() + ", not " + version);
    }

    /** After a change of schemas, a running consumer has types that are no longer kept up. */
    static String unchecked(HollowReadStateEngine engine) {
        Dump dump = new Dump(engine);
        dump.checksReferences = false;
        return dump.byOrdinal();
    }

    static String view(HollowReadStateEngine engine) {
        Dump dump = new Dump(engine);
        dump.verify();
        Map<String, Integer> shards = new TreeMap<>();
        for (HollowTypeReadState type : engine.getTypeStates())
            shards.put(type.getSchema().getName(), type.numShards());
        return "{\"records\":" + dump.byOrdinal()
            + ",\"shards\":" + Dump.json(shards)
            + ",\"tags\":" + Dump.json(engine.getHeaderTags())
            + ",\"schema_hash\":" + Dump.json(new HollowSchemaHash(engine).getHash()) + "}";
    }
}
