package logd_test

import (
	"context"
	"fmt"
	"os"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

func ExampleConfig_archive() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "logd-example")
	check(err)
	defer os.RemoveAll(dir)

	node, err := logd.Open(ctx, logd.Config{Dir: dir + "/data", Archive: "file://" + dir + "/archive"}) // or s3://BUCKET/PREFIX
	check(err)
	defer node.Close()
	c := node.Client()
	_, err = c.DeclareTopic(ctx, "accounts", api.TopicSettings{})
	check(err)
	_, err = c.Append(ctx, "accounts", client.NewEvent("account-7", Deposited{Cents: 500}))
	check(err)

	status, err := c.SyncArchive(ctx, 0)
	check(err)
	fmt.Println("restorable through position", status.Ranges[0].Through.Position)
	// Output: restorable through position 1
}
