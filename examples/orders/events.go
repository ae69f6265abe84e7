package main

import "github.com/logd/logd/client"

// The events of the topic orders. Each has the order's ID as its key.
type (
	// Placed is an order's first event.
	Placed struct {
		Customer string `json:"customer"`
		Product  string `json:"product"`
		Units    int    `json:"units"`
	}
	// Paid repeats the order, so that shipping needs nothing else.
	Paid Placed
	// Cancelled says that the order was not paid in time.
	Cancelled struct {
		Customer string `json:"customer"`
	}
	// Shipped says that a carrier has the parcel.
	Shipped struct {
		Customer string `json:"customer"`
		Carrier  string `json:"carrier"`
		Tracking string `json:"tracking"`
	}
	// ReviewDue comes a week after Shipped.
	ReviewDue struct {
		Customer string `json:"customer"`
	}
)

// The events of the topic payments. They have the order's ID as their key too.
type (
	// Received says that money has arrived for an order.
	Received struct {
		Reference string `json:"reference"`
	}
	// RefundDue says that the order could not take that money.
	RefundDue Received
)

// shippedByPost is the form that Shipped had while there was only one carrier.
type shippedByPost struct {
	Customer string `json:"customer"`
	Tracking string `json:"tracking"`
}

// These names are stored, so they must stay the same if the Go types are renamed.

func (Placed) EventType() string        { return "placed" }
func (Paid) EventType() string          { return "paid" }
func (Cancelled) EventType() string     { return "cancelled" }
func (Shipped) EventType() string       { return "shipped.v2" }
func (shippedByPost) EventType() string { return "shipped" }
func (ReviewDue) EventType() string     { return "review-due" }
func (Received) EventType() string      { return "received" }
func (RefundDue) EventType() string     { return "refund-due" }

// registerUpcasts lets the rest of the program know only the current form of each event.
func registerUpcasts(c *client.Client) error {
	return client.Upcast(c, func(old shippedByPost) (Shipped, error) {
		return Shipped{Customer: old.Customer, Carrier: "post", Tracking: old.Tracking}, nil
	})
}
