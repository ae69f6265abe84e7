package client_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

func ExampleTx_ScheduleAfter() {
	ctx, c, closeNode := open("orders")
	defer closeNode()

	_, err := c.Transact(ctx, func(tx *client.Tx) error {
		return errors.Join(
			tx.Append("orders", api.Draft{Key: "order-7", Type: "placed"}),
			tx.ScheduleAfter("orders", "expire/order-7", 15*time.Minute, api.Draft{Key: "order-7", Type: "expired"}))
	})
	check(err)
	for s, err := range c.Schedules(ctx, "orders", "order-7") {
		check(err)
		fmt.Println(s.Name, s.Record.Type)
	}

	inTime, err := c.CancelSchedule(ctx, "orders", "expire/order-7")
	check(err)
	fmt.Println("cancelled:", inTime)
	// Output:
	// expire/order-7 expired
	// cancelled: true
}
